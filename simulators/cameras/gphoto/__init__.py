"""A stand-in for the gphoto2 package, with one body of each make."""
