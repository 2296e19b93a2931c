-- One row: the time that the store's turns cover, and how many lie outside it by a wrong clock.
{believed_extent: turns}
