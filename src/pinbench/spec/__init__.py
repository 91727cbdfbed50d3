"""The files people write: their models, their reader and its errors."""
