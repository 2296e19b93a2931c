"""A support assistant for a parcel carrier: long conversations, and checks on both sides."""
