"""`spelter.Assoc`, D4M's associative arrays. The sparse library does the work.

| Module | Job |
|---|---|
| `arrays` | The class: its algebra and its selections |
| `forms` | The part of it that brings entries in and out, and shows them |
| `items`, `selectors` | What users write for keys and values, and for some keys |
"""

from spelter._assoc.arrays import Assoc
from spelter._assoc.selectors import contains, startswith

__all__ = ["Assoc", "contains", "startswith"]
