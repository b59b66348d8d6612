"""The demo as `gradio apps/gradio_app.py` expects it: a module with a `demo` in it."""

from langsplat_st import devices
from langsplat_st.app.library import Library
from langsplat_st.app.page import create_page
from langsplat_st.app.server import Address, launch_options
from langsplat_st.build import garage
from langsplat_st.cli.console import progress_bars

with progress_bars() as progress:
    garage.ensure_built(garage.default_folder(), devices.resolve("auto"), progress)
demo = create_page(Library([garage.default_folder()], "auto"))

if __name__ == "__main__":
    demo.launch(**launch_options(Address()))
