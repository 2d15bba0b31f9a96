"""Ways from scored parent sets to graphs. They see positions, never labels."""
