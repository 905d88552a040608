"""Decide what a path is: one install, or a store, cache, tree, channel or image of several."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from auditor.core.files import file_digest
from auditor.core.paths import as_text, real_path
from auditor.formats.packages.reader import detect_format
from auditor.inventory.image import is_image, is_image_directory
from auditor.inventory.scan import opened
from auditor.inventory.source import Source, Survey, SurveyOptions
from auditor.inventory.spack.build_cache import find_in_build_cache, tarball_source
from auditor.inventory.spack.store import find_spec_file
from auditor.inventory.spack.survey import find_spack_installs
from auditor.inventory.survey.image import find_in_image
from auditor.inventory.survey.package_directory import find_packages
from auditor.inventory.survey.software_tree import find_in_software_tree
from auditor.inventory.tree import walk
from auditor.inventory.unpack import unpack

_DIRECTORY_FINDERS = (find_in_build_cache, find_in_software_tree, find_packages)


def survey(path: Path, options: SurveyOptions, scratch: Path) -> Survey | Source:
    """What is returned may refer to files in `scratch`."""
    real = real_path(path)
    if _is_tarball(real):
        return _survey_tarball(path, real, options, scratch)
    if real.is_dir() and is_image_directory(real):
        return find_in_image(walk(real), options, scratch)
    if installs := find_spack_installs(real, options.spack_store):
        return installs
    for find in _DIRECTORY_FINDERS if real.is_dir() and not find_spec_file(real) else ():
        if found := find(real, options):
            return found if isinstance(found, Survey) else replace(found, paths=[path])
    return Source([path])


def _is_tarball(path: Path) -> bool:
    # If the file cannot be opened, the scan reports why.
    with suppress(OSError), opened(path) as region:
        return detect_format(region) == "tar"
    return False


def _survey_tarball(
    path: Path, real: Path, options: SurveyOptions, scratch: Path
) -> Survey | Source:
    digests = {as_text(real): file_digest(real)}
    tree = unpack(real, "tar", scratch, options.max_unpacked)
    if is_image(tree):
        return find_in_image(tree, options, scratch, digests)
    source = tarball_source(tree, options, scratch) or Source([path], tree)
    return replace(source, paths=[path], digests=digests | source.digests)
