"""Unpack a tarball once, and see whether it is an image, from a Spack build cache, or neither."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from auditor.core.files import file_digest
from auditor.core.paths import as_text, real_path
from auditor.formats.packages.reader import detect_format
from auditor.inventory.image import is_image
from auditor.inventory.scan import opened
from auditor.inventory.source import Source, Survey, SurveyOptions
from auditor.inventory.spack.build_cache import tarball_source
from auditor.inventory.survey.image import find_in_image
from auditor.inventory.unpack import unpack


def open_tarball(path: Path, options: SurveyOptions, scratch: Path) -> Survey | Source | None:
    if not _is_tarball(real := real_path(path)):
        return None
    digests = {as_text(real): file_digest(real)}
    tree = unpack(real, "tar", scratch, options.max_unpacked)
    if is_image(tree):
        return replace(find_in_image(tree, options, scratch, digests), root=path.absolute())
    source = tarball_source(tree, options, scratch) or Source([path], tree)
    return replace(source, paths=[path], digests=digests | source.digests)


def _is_tarball(path: Path) -> bool:
    # If the file cannot be opened, the scan reports why.
    with suppress(OSError), opened(path) as region:
        return detect_format(region) == "tar"
    return False
