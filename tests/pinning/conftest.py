from support.kit_rig import own_kits, registry, shell

__all__ = ["own_kits", "registry", "shell"]
