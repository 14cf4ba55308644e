"""Canon, Nikon and Sony bodies, through libgphoto2."""
