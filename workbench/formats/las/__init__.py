"""LAS, LAZ and COPC, by way of laspy and lazrs."""
