"""Decision trees and their ensembles: one stored form, one predictor, and one engine that grows most of them."""
