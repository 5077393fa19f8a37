"""All that is peculiar to Medea or Triggerfish."""
