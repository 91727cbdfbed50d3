"""Which schedulers' addresses are accepted. Only the text is checked: nothing connects."""

import pytest

from pinbench.cluster.transport import refuse_unencrypted
from pinbench.errors import RefusedError


def test_only_tls_may_lead_to_another_machine():
    for address in ("tls://a.invalid:1", "tcp://127.0.0.1:1", "localhost:1", "tcp://[::1]:1"):
        refuse_unencrypted(address)
    for address in ("tcp://a.invalid:1", "192.0.2.1:1", "ws://a.invalid:1", "tcp://["):
        with pytest.raises(RefusedError, match="Use tls://"):
            refuse_unencrypted(address)
