"""Reading the user's arrays, frames and files as raw columns."""
