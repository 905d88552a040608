"""Decide what a path is: one install, or a store, cache, tree, channel or image of several."""

from dataclasses import replace
from pathlib import Path

from auditor.core.paths import real_path
from auditor.inventory.image import is_image_directory
from auditor.inventory.source import Source, Survey, SurveyOptions
from auditor.inventory.spack.build_cache import find_in_build_cache
from auditor.inventory.spack.store import find_spec_file
from auditor.inventory.spack.survey import find_spack_installs
from auditor.inventory.survey.image import find_in_image
from auditor.inventory.survey.package_directory import find_packages
from auditor.inventory.survey.software_tree import find_in_software_tree
from auditor.inventory.survey.tarball import open_tarball
from auditor.inventory.tree import walk

_DIRECTORY_FINDERS = (find_in_build_cache, find_in_software_tree, find_packages)


def survey(path: Path, options: SurveyOptions, scratch: Path) -> Survey | Source:
    """What is returned may refer to files in `scratch`."""
    real = real_path(path)
    if tarball := open_tarball(path, options, scratch):
        return tarball
    if real.is_dir() and is_image_directory(real):
        return find_in_image(walk(real), options, scratch)
    if installs := find_spack_installs(real, options.spack_store):
        return installs
    for find in _DIRECTORY_FINDERS if real.is_dir() and not find_spec_file(real) else ():
        if found := find(real, options):
            return found if isinstance(found, Survey) else replace(found, paths=[path])
    return Source([path])
