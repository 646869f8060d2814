"""Checking that a bundle is exactly as it was signed. Nothing is unpacked before its size is known and signed."""

import hashlib
import io
import re
import zlib
from collections import Counter
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import ValidationError

from webapp.errors import UserError
from webapp.evidence import bundle_format as form
from webapp.evidence import signing

_SEAL = re.compile(rb"[0-9a-f]{%d}" % form.SEAL_LENGTH)
_LARGEST_LIST = 32 * 2**20  # The manifest, and the ZIP's own directory.


class _Wary(io.BufferedReader):
    """`zipfile` reads a directory whole, however long the file says it is."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _LARGEST_LIST:
            raise UserError("its list of members is longer than a bundle's can be")
        return super().read(size)


def check(path: Path, key: Ed25519PublicKey) -> form.Manifest:
    """Raises `UserError` with the first difference."""
    with _Wary(io.FileIO(path)) as file:
        try:
            with ZipFile(file) as archive:
                _check_directory(archive)
                manifest = _signed_manifest(archive, key)
                _check_members(archive, manifest)
        except (BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeDecodeError, OSError):
            raise UserError("it is damaged, or is no ZIP file") from None
        sealed, seal = form.sealed_part(file), file.read()
    if not _is_seal(seal, sealed, key):
        raise UserError("its listed members are as signed, but the ZIP file around them was changed or packed anew")
    return manifest


def _check_directory(archive: ZipFile) -> None:
    members = archive.infolist()
    if sum(member.file_size for member in members) > form.MOST_BYTES:
        raise UserError(f"it unpacks to more than {form.MOST_BYTES // 2**20} MB, which no bundle does")
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise UserError("it is compressed in a way that no bundle is")
    for name, times in Counter(archive.namelist()).items():
        if times > 1:
            raise UserError(f"{name!r} is in it {times} times")


def _signed_manifest(archive: ZipFile, key: Ed25519PublicKey) -> form.Manifest:
    signed, signature, enclosed = (_read(archive, name) for name in (form.MANIFEST, form.SIGNATURE, form.PUBLIC_KEY))
    if not signing.has_signed(key, signature, signed):
        if enclosed != signing.as_pem(key):
            raise UserError(f"it is not signed with the trusted key ({signing.fingerprint(key)}), and encloses another")
        raise UserError("the manifest does not match its signature")
    try:
        manifest = form.Manifest.model_validate_json(signed)
    except ValidationError:
        manifest = None
    if not manifest or manifest.format != form.FORMAT:
        raise UserError("its manifest is in a form that this release does not know")
    return manifest


def _read(archive: ZipFile, name: str) -> bytes:
    if name not in archive.namelist():
        raise UserError(f"{name!r} is missing")
    if (size := archive.getinfo(name).file_size) > _LARGEST_LIST:
        raise UserError(f"{name!r} is larger than a bundle's can be")
    with archive.open(name) as member:
        return member.read(size)  # With no size, it would inflate all that is there.


def _check_members(archive: ZipFile, manifest: form.Manifest) -> None:
    present = set(archive.namelist()) - {form.MANIFEST, form.SIGNATURE}
    problems = [f"{name!r} is missing" for name in sorted(manifest.files.keys() - present)]
    problems += [f"{name!r} was added" for name in sorted(present - manifest.files.keys())]
    if problems:
        raise UserError("; ".join(problems[:5]))
    for name, listed in manifest.files.items():
        if archive.getinfo(name).file_size != listed.size or _hash(archive, name) != listed.sha256:
            raise UserError(f"{name!r} was altered")


def _hash(archive: ZipFile, name: str) -> str:
    digest = hashlib.sha256()
    with archive.open(name) as member:
        while block := member.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def _is_seal(seal: bytes, sealed: bytes, key: Ed25519PublicKey) -> bool:
    return bool(_SEAL.fullmatch(seal)) and signing.has_signed(key, bytes.fromhex(seal.decode()), sealed)
