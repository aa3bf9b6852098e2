"""Loading a trained method and applying it to a raw video."""
