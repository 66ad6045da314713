"""Reading outputs, traces and cases one at a time, and saving what people say of them."""
