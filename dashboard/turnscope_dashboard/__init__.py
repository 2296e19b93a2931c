"""The Streamlit pages. They hold no metric logic."""
