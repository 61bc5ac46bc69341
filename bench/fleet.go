package main

var fleetJobs = []limitJob{}
