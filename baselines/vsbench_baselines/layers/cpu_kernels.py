"""The switch between torch's implementation of a layer and a faster CPU kernel."""

from torch import nn


class CpuKernelLayer(nn.Module):
    """A torch layer with a faster CPU kernel, which is off until `select_kernels` enables it."""

    uses_cpu_kernel = False


def select_kernels(network: nn.Module, engine: str) -> nn.Module:
    """Enable the CPU kernels of `network` unless `engine` is `plain`, and return `network`."""
    for layer in network.modules():
        if isinstance(layer, CpuKernelLayer):
            layer.uses_cpu_kernel = engine != "plain"
    return network
