grep -qx out boat
