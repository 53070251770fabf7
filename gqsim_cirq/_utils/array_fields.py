"""The Pydantic field type for finite NumPy arrays, which JSON stores as nested lists."""

from typing import Annotated, Any

import numpy as np
import pydantic

from gqsim_cirq._utils.argument_checks import check_finite_array
from gqsim_cirq._utils.config import convert_type_errors


def _validate_array(values: Any) -> np.ndarray:
    with convert_type_errors():
        return check_finite_array("values", values)


Array = Annotated[
    np.ndarray,
    pydantic.PlainValidator(_validate_array),
    pydantic.PlainSerializer(np.ndarray.tolist),
]
