"""The Conan 2 recipe: `conan create . -s compiler.cppstd=20`."""
# Conan comes without types.
# mypy: allow-subclassing-any, disable-error-code="import-not-found, import-untyped"

import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy
from conan.tools.layout import basic_layout


class Tenter(ConanFile):
    name = "tenter"
    description = "Training-loop hooks for C++"
    license = "Apache-2.0"
    package_type = "header-library"
    settings: Any = "os", "arch", "compiler", "build_type"
    exports_sources = "LICENSE", "include/*", "cmake/tenter-*.cmake", "cmake/*.hpp"
    no_copy_source = True
    test_package_folder = "tests/packaging/test_package"

    def set_version(self) -> None:
        header = Path(self.recipe_folder, "include/tenter/version.hpp").read_text()
        self.version = ".".join(re.findall(r"^#define TENTER_VERSION_\w+ (\d+)", header, re.MULTILINE))

    def requirements(self) -> None:
        self.requires("fmt/[>=9 <13]")
        self.requires("eigen/[>=3.4 <6]")
        self.requires("nlohmann_json/[>=3.10 <4]")

    def layout(self) -> None:
        basic_layout(self)

    def package_id(self) -> None:
        self.info.clear()

    def validate(self) -> None:
        if self.settings.get_safe("compiler.cppstd"):
            check_min_cppstd(self, 20)

    def package(self) -> None:
        copy(self, "LICENSE", self.source_folder, Path(self.package_folder, "licenses"))
        for folder in ("include", "cmake"):
            copy(self, f"{folder}/*", self.source_folder, self.package_folder)

    def package_info(self) -> None:
        self.cpp_info.set_property("cmake_config_version_compat", "AnyNewerVersion")
        self.cpp_info.set_property("cmake_build_modules", ["cmake/tenter-conan.cmake"])
        self.add_component("core", "tenter-core", "fmt")
        self.add_component("tenter", "tenter", "eigen", "nlohmann_json")
        self.cpp_info.components["tenter"].requires.append("core")
        if self.settings.os != "Windows":
            self.cpp_info.components["core"].system_libs = ["pthread"]

    def add_component(self, name: str, pkg_config_name: str, *dependencies: str) -> None:
        component = self.cpp_info.components[name]
        component.set_property("pkg_config_name", pkg_config_name)
        component.bindirs, component.libdirs = [], []
        # What the profile takes from the platform is no dependency to Conan. tenter-conan.cmake finds it.
        component.requires = [f"{each}::{each}" for each in dependencies if each in self.dependencies]
