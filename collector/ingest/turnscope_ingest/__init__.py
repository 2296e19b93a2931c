"""From spans to the inbox: the receiver, decoding, dialects, trace files and file access."""
