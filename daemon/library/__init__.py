"""What the library of recordings needs beyond the client: pictures, calibrated data and kept results."""
