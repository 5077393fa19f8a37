import pytest


@pytest.fixture
def tenant(store):
    return store.tenant("acme")
