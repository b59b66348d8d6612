"""glTF 2.0 with KHR_gaussian_splatting, as .glb or .gltf."""
