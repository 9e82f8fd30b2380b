"""Refuses saved weights that do not fit their network. transformers and peft would only warn."""

from collections.abc import Collection

from games import InputError


def check_names(what: str, missing: Collection[str], unused: Collection[str]) -> None:
    """`missing` are the network's weights that no file has, and `unused` are the reverse."""
    faults = [
        f"{len(names)} {fault}, such as {min(names)}"
        for names, fault in ((missing, "are missing"), (unused, "fit no layer"))
        if names
    ]
    if faults:
        raise InputError(
            f"the weights of {what} do not match its configuration: {'; '.join(faults)}. Save it "
            "again from the model that it names, without a wrapper such as torch.compile's."
        )
