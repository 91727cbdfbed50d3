grep -qx in tide
