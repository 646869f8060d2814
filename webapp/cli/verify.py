"""`postbook verify`."""

from pathlib import Path

import click
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from webapp.cli.context import opened
from webapp.errors import UserError
from webapp.evidence import bundle_check, signing

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("verify")
@click.argument("file", type=_FILE)
@click.option("--key", "key_file", type=_FILE, help="Trust this public key, not this site's. Needs no database.")
def command(file: Path, key_file: Path | None) -> None:
    """Check that an evidence bundle is exactly as it was signed."""
    key = signing.from_pem(key_file.read_bytes()) if key_file else _own_key()
    try:
        manifest = bundle_check.check(file, key)
    except UserError as refusal:
        raise UserError(f"{file.name} is NOT verified: {refusal}") from None
    click.echo(f"Verified: {file.name} is exactly as it was signed.")
    facts = {
        "About": manifest.about,
        "Made": f"{manifest.made_at} by {manifest.made_by}, at {manifest.site}",
        "Mails": f"{manifest.notifications:,}, with the content of {manifest.withheld:,} withheld",
        "Key": signing.fingerprint(key),
    }
    for name, value in facts.items():
        click.echo(f"{name:<7}{value}")


def _own_key() -> Ed25519PublicKey:
    with opened():
        if key := signing.stored_key():
            return key.public_key()
    raise UserError("this site has signed no bundle; give the public key of the one that did with --key")
