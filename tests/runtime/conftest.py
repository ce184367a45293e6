from types import SimpleNamespace

import numpy as np
import pytest

from opreg.backend import get_backend
from opreg.backward.tables import with_tables
from opreg.dtypes import numpy_dtype
from opreg.emit import spec_digest


def memory_of(tensor):
    """What a kernel sees: the bytes at the tensor's address, whatever PyTorch makes of them."""
    dtype = numpy_dtype(str(tensor.dtype).removeprefix("torch."))
    interface = {
        "data": (tensor.data_ptr(), False),
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        "typestr": f"|V{dtype.itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


@pytest.fixture(scope="session")
def torch_function():
    """Gives an op its PyTorch binding, with the NumPy golden for a kernel. `ran` names each launch."""
    from opreg.runtime import torch_op

    ran = []

    def bind(op, namespace):
        for derived in op.derived:
            bind(derived, namespace)
        signature, count = with_tables(op, get_backend("numpy")).signature, len(op.signature.inputs)

        def prepare(plan, device):
            def launch(tensors):
                named = zip(plan.tensors, tensors, strict=True)
                values = [t if n in plan.constants else memory_of(t) for n, t in named]
                attrs = {attribute.name: plan.scalars[attribute.name] for attribute in signature.attrs}
                out = [None if k in signature.updated else y for k, y in enumerate(values[count:])]
                ran.append(op.name)
                op.run(*values[:count], **attrs, out=out)

            return launch

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(torch_op.function, "NAMESPACE", namespace)
            call = torch_op.TorchOp(signature, spec_digest(op), prepare)
        defaults = [*[None] * count, *(attribute.default for attribute in signature.attrs)]

        def function(*args, out=None):
            args = [*args, *defaults[len(args) :]]
            return call(args[:count], args[count:], out)

        return function

    bind.ran = ran
    return bind
