"""The built-in methods. They use only vsbench's public interface."""
