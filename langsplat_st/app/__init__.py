"""The Gradio app."""

from langsplat_st.support.proxies import without_proxies

with without_proxies():  # Gradio makes HTTP clients as it is imported
    import gradio  # noqa: F401
