import pytest

from tests.commands import tidemix
from tidemix.settings import Settings, load
from tidemix_protocol.errors import SettingError


def test_a_flag_beats_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "tidemix.toml"
    config.write_text("\ufeff[blend]\npublish_records = 1\npublish_seconds = 7\n")
    assert load([], config).blend.publish_records == 1
    monkeypatch.setenv("TIDEMIX_BLEND__PUBLISH_RECORDS", "2")
    assert load([], config).blend.publish_records == 2
    blend = load(["blend.publish_records=3"], config).blend
    assert (blend.publish_records, blend.publish_seconds) == (3, 7)


@pytest.mark.parametrize(
    ("assignment", "said"),
    [
        (
            "blend.publish_record=5",
            "no setting blend.publish_record. Did you mean blend.publish_records",
        ),
        ("topic.period=1d", "no setting topic.period. Did you mean topics.period"),
        ("blend=1", "no setting blend"),
        ("blend.publish_seconds=0", "blend.publish_seconds"),
        ("blend.publish_seconds=nan", "blend.publish_seconds"),
        ("topics.alpha=-1", "topics.alpha"),
        ("topics.period=soon", "topics.period"),
        ("topics.period", "NAME=VALUE"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(assignment, said):
    with pytest.raises(SettingError, match=said):
        load([assignment])


def test_a_mistyped_variable_is_refused_but_those_of_kubernetes_are_not(monkeypatch):
    monkeypatch.setenv("TIDEMIX_PORT", "tcp://10.0.0.1:9464")
    assert load() == Settings()
    monkeypatch.setenv("TIDEMIX_BLND__SHADOW", "dnn")
    with pytest.raises(SettingError, match=r"blnd\.shadow"):
        load()


def test_the_listing_reads_back_as_a_config_file_and_holds_no_secret(tmp_path):
    flags = ["topics.period=90m", "blend.shadow=a,b", "documents.text=title,body"]
    secret = "kafka.client.sasl_plain_password=hunter2"
    listing = tidemix("settings", *(f"--set={flag}" for flag in [*flags, secret])).stdout
    assert "hunter2" not in listing
    (tmp_path / "all.toml").write_text(listing)
    assert load([], tmp_path / "all.toml").model_dump() == load(flags).model_dump()


def test_a_secret_under_a_wrong_name_is_not_repeated():
    with pytest.raises(SettingError) as refusal:
        load(["kafka.client.sasl_password=hunter2", "kafka.password=hunter2"])
    assert "sasl_password" in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
