"""The demo as `gradio apps/gradio_app.py` expects it: a module with a `demo` in it."""

from langsplat_st.app.library import Library
from langsplat_st.app.page import create_page
from langsplat_st.app.server import Address, launch_options
from langsplat_st.building import garage
from langsplat_st.support import devices
from langsplat_st.support.progress_bars import progress_bars
from langsplat_st.support.proxies import without_proxies

device = devices.resolve("auto")
with progress_bars() as progress:
    garage.ensure_built(garage.default_folder(), device, progress)
demo = create_page(Library([garage.default_folder()], device))

if __name__ == "__main__":
    with without_proxies():
        demo.launch(prevent_thread_lock=True, **launch_options(Address()))
    demo.block_thread()
