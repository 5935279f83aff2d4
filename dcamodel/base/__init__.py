"""What every package needs: errors, units, masks, files and documents."""
