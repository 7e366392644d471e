"""What a user asks for, and what an install records."""
