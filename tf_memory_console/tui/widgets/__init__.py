"""The parts that screens are made of. They read, draw and post messages; none writes."""
