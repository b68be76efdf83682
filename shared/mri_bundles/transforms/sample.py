"""What transforms, engines and handlers hand to each other: a case, or a slice of it, and its tensors by name."""

from typing import Any

Sample = dict[str, Any]
