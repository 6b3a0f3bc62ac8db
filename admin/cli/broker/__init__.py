"""`holdback broker`: Apache Kafka on this machine."""
