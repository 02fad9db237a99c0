"""A page to type into, made with Gradio."""
