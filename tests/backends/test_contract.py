import pytest

from tf_memory.testing import Contract


class TestContract(Contract):
    @pytest.fixture
    def location(self, any_location):
        return any_location
