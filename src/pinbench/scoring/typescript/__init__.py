"""Reading TypeScript from its syntax alone, with no type checker."""
