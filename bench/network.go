package main

var networkJobs = []limitJob{}
