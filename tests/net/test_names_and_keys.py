import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_voip import InputError, StorageError
from engine_voip.net import Address, Identity, format_info, parse_address, parse_info


@pytest.mark.parametrize(
    ("typed", "host", "port"),
    [
        (" Example.ORG:5 ", "example.org", 5),
        ("10.0.0.1", "10.0.0.1", 7),
        ("[::1]:65535", "::1", 65535),
        ("[0::1]", "::1", 7),
        ("2001:DB8::1", "2001:db8::1", 7),
    ],
)
def test_addresses_as_people_type_them(typed, host, port):
    assert parse_address(typed, 7) == Address(host, port) == parse_address(str(Address(host, port)))


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "host"),
        (":5", "host"),
        ("a b:1", "host"),
        ("a:65536", "port"),
        ("a:x", "port"),
        ("a", "no port"),
        ("[::1", "IPv6"),
    ],
)
def test_a_bad_address_names_its_fault(typed, cause):
    with pytest.raises(InputError, match=cause):
        parse_address(typed)


@given(st.dictionaries(st.text("abc\\%", max_size=4), st.text(max_size=8) | st.just("\\voip\\1%5C"), max_size=5))
def test_any_text_survives_an_info_string(values):
    assert parse_info(format_info(values)) == values


def test_an_info_string_has_a_limit():
    assert len(format_info({"k": "v" * 509})) == 512
    with pytest.raises(InputError, match="512"):
        format_info({"k": "v" * 510})


def test_an_identity_lasts_is_private_and_is_used_by_one_client_at_a_time(tmp_path):
    path = tmp_path / "new" / "identity.json"
    first, second = Identity.claim(path), Identity.claim(path)
    assert (first.temporary, second.temporary) == (False, True) and first.fingerprint != second.fingerprint
    assert os.name != "posix" or path.stat().st_mode & 0o777 == 0o600
    first.release()
    assert Identity.claim(path).fingerprint == first.fingerprint


def test_a_damaged_key_is_reported_and_kept(tmp_path):
    path = tmp_path / "key.json"
    path.write_text('{"format": 1, "key": "AAAA"}')
    with pytest.raises(StorageError, match=r"key\.json"):
        Identity.claim(path)
    assert "AAAA" in path.read_text()
