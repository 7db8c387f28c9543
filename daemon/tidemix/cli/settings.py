"""`tidemix settings`."""

import orjson

from tidemix.settings import Settings, declared


def show(settings: Settings) -> None:
    """Print the settings as a TOML file that `--config` reads back."""
    values = settings.model_dump(mode="json", exclude={"kafka": {"client"}})  # it holds secrets
    for name, field in declared():
        value = values
        for part in name.split("."):
            value = value.get(part)  # type: ignore[assignment]
        print(f"# {' '.join((field.description or '').split())}")
        print(f"# {name} =" if value is None else f"{name} = {orjson.dumps(value).decode()}")
        print()
