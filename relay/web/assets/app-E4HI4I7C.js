import"./chunk-6FCGPN3H.js";
