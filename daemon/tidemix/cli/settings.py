"""`tidemix settings`."""

import orjson

from tidemix.settings import Settings, declared


def show(settings: Settings) -> None:
    """Print the settings as a TOML file that `--config` reads back."""
    values = settings.model_dump(mode="json", exclude={"kafka": {"client"}})  # it holds secrets
    for section, key, meaning in declared():
        name, value = f"{section}.{key}", values[section].get(key)
        entries = {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {}
        print(f"# {meaning}")
        if value in (None, {}):
            print(f"# {name} =")
        else:
            for each, plain in (entries or {name: value}).items():
                print(f"{each} = {orjson.dumps(plain).decode()}")
        print()
