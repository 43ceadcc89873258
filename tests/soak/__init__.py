"""A long run of mixed traffic on loopback, after which nothing may have leaked: `./run soak`."""
