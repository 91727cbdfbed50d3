from support.written_files import written

__all__ = ["written"]
