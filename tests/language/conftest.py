import pytest

from opreg.backend import backend_names, get_backend


@pytest.fixture(params=backend_names())
def run(request):
    """Calls an op on each backend that has its forms."""
    backend = get_backend(request.param)

    def call(op, *args, **keywords):
        if missing := op.forms - backend.forms:
            pytest.skip(f"{backend.name} does not have {', '.join(sorted(missing))}")
        return op.run(*args, backend=backend.name, **keywords)

    call.raises_for_indices = backend.name in ("numpy", "cpp")
    return call
