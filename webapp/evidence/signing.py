"""The site's key for signing bundles.

It is stored, not derived from SECRET_KEY: a bundle is checked years later, and a secret is changed after any leak.
"""

import hashlib

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key
from sqlalchemy import select
from sqlalchemy.orm import Mapped, mapped_column

from webapp.db import Base, db
from webapp.db.bulk import insert_new
from webapp.errors import UserError


class SigningKey(Base):
    __tablename__ = "signing_key"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    seed: Mapped[bytes]


def stored_key() -> Ed25519PrivateKey | None:
    seed = db.session.scalar(select(SigningKey.seed))
    return Ed25519PrivateKey.from_private_bytes(seed) if seed else None


def site_key() -> Ed25519PrivateKey:
    """Made when first needed. Its fixed id makes two processes agree on one."""
    while not (key := stored_key()):
        insert_new(SigningKey, [{"id": 1, "seed": Ed25519PrivateKey.generate().private_bytes_raw()}], SigningKey.id)
        db.session.commit()
    return key


def as_pem(key: Ed25519PublicKey) -> bytes:
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def from_pem(data: bytes) -> Ed25519PublicKey:
    try:
        key = load_pem_public_key(data)
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PublicKey):
        raise UserError("the key is not an Ed25519 public key in PEM form")
    return key


def fingerprint(key: Ed25519PublicKey) -> str:
    """The SHA-256 of its PEM file, so that `sha256sum` gives the same."""
    return hashlib.sha256(as_pem(key)).hexdigest()


def has_signed(key: Ed25519PublicKey, signature: bytes, data: bytes) -> bool:
    try:
        key.verify(signature, data)
    except InvalidSignature:
        return False
    return True
