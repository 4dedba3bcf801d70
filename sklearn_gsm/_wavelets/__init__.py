"""From images to subbands, and from subbands to rows."""
